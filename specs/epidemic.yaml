# A system of ODEs: an epidemic in a town of 10,000, by the SIR model.
problem:
  domain:
    t: [0, 100]  # days
  fields: [S, I, R]
  define:
    N: 10000
    beta: 0.3
    gamma: 0.1
  equations:
    - S_t = -beta*S*I/N
    - I_t = beta*S*I/N - gamma*I
    - R_t = gamma*I
  conditions:
    t = 0: [S = N - 100, I = 100, R = 0]
  reference:
    file: epidemic_reference.csv
