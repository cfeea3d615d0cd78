# Nine Helmholtz problems with the DATS paper's MAD-PINN, trained by Adam.
problem: paper_helmholtz_hyper.yaml
model:
  kind: mad
  depth: 4
  width: 16
  max_width: 16
  activation: tanh
  fourier: 0
  latent: 8
  penalty: 1e-3
  fine_tune: latent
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
