# Glaser 2018.
model: {kind: svm, alpha: 1.0e-4}
features: {kind: tfidf}
train: {batch_size: 512, epochs: 1}
