model: {kind: char-lstm, num_units: 512}
train: {batch_size: 64, seq_length: 128, epochs: 1, clip_norm: 1.0}
