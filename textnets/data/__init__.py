"""Users' files, the corpus made from them, and the features fitted on it. No Ray here."""
