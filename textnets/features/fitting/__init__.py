"""Fitting a featurizer on the training split. A loaded model never imports this."""
