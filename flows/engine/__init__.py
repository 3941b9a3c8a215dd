"""What flows run on: Prefect's server, Ray, and the loop over shards."""
