# A rod that is heated for the first 30% of each of three periods. Time slabs break where the heater switches.
problem:
  domain:
    x: [0, 1]
    t: [0, 3]
  fields: [T]
  define:
    phase: mod(t, 1)
    completed_pulses: (1 - exp(-floor(t)))/(1 - exp(-1))*(exp(0.3) - 1)*exp(-1 - phase)
    current_pulse: (exp(min(phase, 0.3)) - 1)*exp(-phase)
  equations:
    - T_t = T_xx/pi^2 + where(phase < 0.3, 1, 0)*sin(pi*x)
  conditions:
    t = 0: T = 0
    boundary: T = 0
  reference:
    exact:
      T: (completed_pulses + current_pulse)*sin(pi*x)
