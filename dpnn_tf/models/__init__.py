"""The networks, as Keras functional models, and the pretraining loss."""
