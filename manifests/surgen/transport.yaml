schema: sgh-build/protocol/1
name: surgen-transport
note: Generated tables, shaped to the published figures. They hold no real patient.
max_amendments: 0

bootstrap: {draws: 2000, seed: 0, confidence: 0.95}

sealed:
  patients: generated/second-patients.csv
  outcomes:
    file: generated/second-outcomes.csv
    sha256: ff9a1494f9c9a0ad31d8e86609da11b5f13fd24e7b8bdc8f26cea55dd3cf066d
  analyses:
    primary:
      score: risk_score
      higher_is: worse
      horizon: 60 # months
      control: {score: stage, higher_is: worse}
      reading: {transports_from: 0.55, lower_above: 0.50, ends_at: 0.50}
