recipe: char-lstm
num_samples: 12
train.max_bytes: 20_000_000
train.metric: sentiment/best_unit_mcc  # on validation rows, which need ratings or two labels

model.num_units: {choice: [128, 256, 512, 1024]}
train.seq_length: {choice: [32, 64, 128, 256]}
train.lr: {loguniform: [1.0e-2, 3.0e-2]}
