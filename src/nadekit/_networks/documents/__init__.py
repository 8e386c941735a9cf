"""DocNADE's network, its word tree and its training objective."""
