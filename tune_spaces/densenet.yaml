recipe: densenet
num_samples: 12
train.epochs: 20

model.growth_rate: {choice: [8, 12, 16, 24]}
model.kernel_fraction: {loguniform: [0.02, 0.5]}
train.lr: {loguniform: [0.01, 0.3]}
