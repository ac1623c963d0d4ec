"""From a trained model to answers: export, local prediction, gRPC client and server."""
