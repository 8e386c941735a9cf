"""Choose a network's hyperparameters and column orders, and train it."""
