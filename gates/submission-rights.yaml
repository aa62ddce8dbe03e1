# A signature binds the question word for word. Rewording it opens this gate in every project.
signed_for: package
question: Do the licences of every data set and model allow this use, and is the attribution complete?
who: The rights holder, or whoever answers for licences in your organisation.
look_at: >-
  Each source's own licence text, against the terms of the place that the package goes to. Then
  ATTRIBUTION.txt in the package. The list of sources is the author's word: ask what is missing.
