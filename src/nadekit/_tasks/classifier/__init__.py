"""A neural-network classifier that is pretrained with a density model."""
