"""The automatic ensemble. `fit.py` tells the whole story, and names the other files in turn."""
