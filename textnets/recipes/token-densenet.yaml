# The batch size and the number of epochs follow from the size of the corpus.
model: {kind: token-densenet}
features: {kind: tokens}
train: {lr: 3.0e-3, warmup: 0.05, weight_decay: 0.05, patience: 4}
