# Robertson's stiff kinetics, solved in time slabs: the rates span nine decades, and B is 1e-5 of the other species.
problem:
  domain:
    t: [0, 40]
  fields: [A, B, C]
  equations:
    - A_t = -0.04*A + 1e4*B*C
    - B_t = 0.04*A - 1e4*B*C - 3e7*B^2
    - C_t = 3e7*B^2
  conditions:
    t = 0: [A = 1, B = 0, C = 0]
  reference:
    file: stiff_kinetics_reference.csv
