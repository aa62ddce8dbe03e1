schema: sgh-build/protocol/1
name: surgen-coverage
note: Generated tables, shaped to the published figures. They hold no real patient.
max_amendments: 2

sealed:
  patients: generated/patients.csv
  fields:
    - generated/fields.csv
    - generated/top-up-1.csv
    - generated/top-up-2.csv
  fitted:
    tumour_probability:
      file: generated/tumour-layer.json
      sha256: 0f1a5661cb610150e889eb1605b9f77727f21020649151bf71c40bfc968cbfb8
  accept:
    tissue: {metric: tissue_fraction, min: 0.7}
    tumour: {metric: tumour_probability, min: 0.5}
  coverage: {fields: 4, patients: 135}
  outcomes:
    file: generated/outcomes.csv
    sha256: 185b8d4c27dd479ea18eff1b0cbe28b0960e35d6e397a84e0369ad9c3e4f65e4
  analyses:
    primary:
      score: field_score # the mean over a patient's accepted fields
      higher_is: worse
      horizon: 60 # months
      control: {score: stage, higher_is: worse}
      reading: {transports_from: 0.55, lower_above: 0.50, ends_at: 0.50}
