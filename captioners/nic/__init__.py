"""NIC: Show and Tell."""
