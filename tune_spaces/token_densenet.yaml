recipe: token-densenet
num_samples: 12

model.growth_rate: {choice: [32, 64, 128]}
model.kernel_size: {choice: [2, 3, 5]}
model.word_dropout: {uniform: [0.1, 0.4]}
train.lr: {loguniform: [1.0e-3, 1.0e-2]}
