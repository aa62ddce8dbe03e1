# A signature binds the question word for word. Rewording it opens this gate in every project.
signed_for: image
question: >-
  Does it keep the layout that it is declared to have, and is whatever it inherits from real
  fields acceptable?
who: Someone who answers for the use of the real fields, and may see them.
look_at: >-
  The declared class and the share of the layout that traces to real fields. Put the image beside
  each field that is named, and beside its drawing if it has one. The screens know only the
  references that the manifest lists.
