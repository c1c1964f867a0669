"""How alike two texts are: by their words, or by their meaning where a model is installed."""
