# Glaser 2018. The thesis names no optimiser, so this is Huang et al.'s.
model: {kind: densenet, growth_rate: 16, kernel_fraction: 0.25}
features: {kind: tfidf}
train:
  batch_size: 512
  epochs: 200
  optimizer: sgd
  lr: 0.1
  schedule: steps
  weight_decay: 1.0e-4
