"""`cutline forget`: finds every trace of a photo, and erases it."""
