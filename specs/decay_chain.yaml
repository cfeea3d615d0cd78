# A stiff ODE system: a reaction chain with rates 1000 to 1, in microseconds to milliseconds and micromoles.
problem:
  domain:
    t: [0, 5e-3]
  fields: [A, B, C]
  define:
    k1: 1e6
    k2: 1e3
    A0: 2e-6
    middle: A0*k1/(k1 - k2)*(exp(-k2*t) - exp(-k1*t))
  equations:
    - A_t = -k1*A
    - B_t = k1*A - k2*B
    - C_t = k2*B
  conditions:
    t = 0: [A = A0, B = 0, C = 0]
  reference:
    exact:
      A: A0*exp(-k1*t)
      B: middle
      C: A0*(1 - exp(-k1*t)) - middle
