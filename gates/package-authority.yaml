# A signature binds the question word for word. Rewording it opens this gate in every project.
signed_for: package
question: Do you release exactly these files?
who: The person with the authority to release the work, after everyone else has signed.
look_at: >-
  Every file that will ship, above all DISCLOSURE.txt and metadata.csv. Then who signed the other
  gates, with which keys, and any rejection on record.
