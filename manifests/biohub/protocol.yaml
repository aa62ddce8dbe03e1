schema: sgh-build/protocol/1
name: biohub
note: Generated tables, shaped to the published figures. They are no evidence about any tracker.

evidence:
  v92-embryo-out:
    candidate: v92
    comparator: v90
    scores: generated/embryo-out.csv
    panel: generated/movies.csv
    clauses: &five
      gain: {check: pooled, min: 0.004}
      each-embryo: {check: every_stratum, min: 0}
      lower-bound: {check: bootstrap, above: 0}
      divisions: {check: count, metric: divisions_found, min: -2}
      harm: {check: helped_minus_harmed, above: 0}
  v93-embryo-out:
    candidate: v93
    comparator: v92
    scores: generated/embryo-out.csv
    panel: generated/movies.csv
    clauses: *five
  v93-other-regime:
    candidate: v93
    comparator: v92
    scores: generated/other-regime.csv
    panel: generated/movies.csv
    clauses:
      gain: {check: pooled, min: 0}
      each-embryo: {check: every_stratum, min: 0}
  v94-advance:
    candidate: v94
    comparator: v93
    scores: generated/embryo-out.csv
    panel: generated/movies.csv
    clauses:
      gain: {check: pooled, min: 0.002}

candidates: generated/candidates.csv
advisory:
  public_score: {drop: 0.003}

risks:
  two-embryos: Every choice was made on two embryos, and a third may differ.
  detector: It rests on the one cell detector.
  regime: Its gain shows in one regime of validation, and not in the other.

rank:
  - {by: version, order: descending}
finals:
  - {candidate: v93}
  - {hedge_of: 1, against: regime}
