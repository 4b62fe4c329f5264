"""The byte-level LSTM and multiplicative LSTM."""
