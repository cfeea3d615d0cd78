# The Kuramoto-Sivashinsky equation: a wrinkled flame front that turns chaotic, solved in separable time slabs.
problem:
  domain:
    x: [0, 60]
    t: [0, 100]
  periodic: [x]
  fields: [u]
  equations:
    - u_t + u*u_x + u_xx + u_xxxx = 0
  conditions:
    t = 0: u = cos(2*pi*x/60) + 0.3*sin(6*pi*x/60 + 1)
  reference:
    solver: spectral
