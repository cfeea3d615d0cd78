# The Burgers family with the DATS paper's MAD-PINN, trained by Adam.
problem: burgers_family.yaml
model:
  kind: mad
  depth: 6
  width: 128
  max_width: 128
  activation: tanh
  fourier: 0
  latent: 16
  penalty: 0
  fine_tune: latent
tasks: {kind: dats, strategy: points, prior: uniform, score: paper, beta: 10, every: 200, floor: 0}
points: {kind: fixed, count: 1000}
training:
  optimizer: {kind: adam, learning_rate: 1e-3, warmup: 300}
  steps: 20000
  precision: float32
  window: false
  tolerance: 0
  correct: false
  max_seconds: 36000
