recipe: char-lstm
num_samples: 12
train.max_bytes: 20_000_000  # not steps, so that every seq_length sees the same amount of text

model.num_units: {choice: [128, 256, 512, 1024]}
train.seq_length: {choice: [32, 64, 128, 256]}
train.lr: {loguniform: [5.0e-3, 4.0e-2]}
