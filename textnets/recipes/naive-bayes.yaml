# Glaser 2018.
model: {kind: naive-bayes, alpha: 1.0}
features: {kind: tfidf}
train: {batch_size: 512, epochs: 1}
