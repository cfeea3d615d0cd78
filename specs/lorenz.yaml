# Lorenz's chaotic convection, solved in time slabs whose tolerances follow the measured growth of errors.
problem:
  domain:
    t: [0, 20]
  fields: [X, Y, Z]
  equations:
    - X_t = 10*(Y - X)
    - Y_t = X*(28 - Z) - Y
    - Z_t = X*Y - 8/3*Z
  conditions:
    t = 0: [X = 1, Y = 1, Z = 1]
  reference:
    file: lorenz_reference.csv
