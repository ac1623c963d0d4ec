"""TF Serving's gRPC API: a client, and an embedded server."""
