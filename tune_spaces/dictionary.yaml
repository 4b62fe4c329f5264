recipe: dictionary  # name its source with --set model.source=MODEL
num_samples: 12

model.size: {choice: [256, 1024, 4096]}
model.active: {choice: [4, 8, 16, 32]}
train.lr: {loguniform: [1.0e-3, 1.0e-2]}
