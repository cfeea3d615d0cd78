# Beltrami flow with the DATS paper's HyperPINN, trained by Adam.
problem: beltrami_family.yaml
model:
  kind: hyper
  depth: 6
  width: 32
  max_width: 32
  activation: tanh
  fourier: 0
  hidden: [16, 32, 32, 16]
  hyper_activation: relu
tasks: {kind: dats, strategy: points, prior: uniform, score: paper, beta: 10, every: 200, floor: 0}
points: {kind: fixed, count: 100}
training:
  optimizer: {kind: adam, learning_rate: 1e-3, warmup: 300}
  steps: 1500
  precision: float32
  window: false
  tolerance: 0
  correct: false
  max_seconds: 36000
