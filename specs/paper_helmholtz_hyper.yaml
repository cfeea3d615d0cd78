# Nine Helmholtz problems with the DATS paper's HyperPINN, trained by Adam.
problem:
  domain:
    x: [-1, 1]
    y: [-1, 1]
  fields: [u]
  parameters:
    a1: {range: [0.5, 1.5], train: [0.5, 1, 1.5], test: [0.75, 1.25]}
    a2: {range: [0.5, 1.5], train: [0.5, 1, 1.5], test: [0.75, 1.25]}
  define:
    g: sin(a1*pi*x)*sin(a2*pi*y)
  equations:
    - laplacian(u) + u = laplacian(g) + g
  conditions:
    boundary: u = g
  reference:
    exact:
      u: g
model:
  kind: hyper
  depth: 4
  width: 16
  max_width: 16
  activation: tanh
  fourier: 0
  hidden: [32, 32, 32, 16]
  hyper_activation: relu
tasks: {kind: dats, strategy: points, prior: uniform, score: paper, beta: 10, every: 200, floor: 0}
points: {kind: fixed, count: 50}
training:
  optimizer: {kind: adam, learning_rate: 1e-3, warmup: 300}
  steps: 10000
  precision: float32
  window: false
  tolerance: 0
  correct: false
  max_seconds: 36000
