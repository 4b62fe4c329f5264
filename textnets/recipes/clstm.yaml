# Glaser 2018.
model: {kind: clstm}
features: {kind: tfidf}
train: {batch_size: 512, epochs: 100, lr: 0.01, schedule: steps}
