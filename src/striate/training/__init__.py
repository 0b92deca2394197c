"""From raw samples to a trained `Predictor`. `fit.py` shows the whole pipeline."""
