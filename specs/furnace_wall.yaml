# A furnace wall whose conductivity is a table of the temperature.
problem:
  domain:
    x: [0, 0.25]
  fields: [T]
  tables:
    k: {file: furnace_wall_conductivity.csv, arguments: [T], interpolation: cubic}
  equations:
    - div(k(T)*grad(T)) = 0
  conditions:
    x = 0: T = 1200
    x = 0.25: T = 350
  reference:
    file: furnace_wall_reference.csv
