// Signing a signer's answers, and the one file that goes back to the author.

const ANSWERS_FORMAT = "sgh-build/answers/1";

function noteOf(question, answers) {
  return answers.draft(question).note.trim().toWellFormed();
}

/** The words for the recipient, on one line. Only an approval has any. */
function reservationOf(question, answers) {
  const { decision, reservation = "" } = answers.draft(question);
  const line = reservation.replace(/[\s\p{Cc}]+/gu, " ");
  return decision === "approve" ? line.trim().toWellFormed() : "";
}

/** Resolves to the statement and annex for one answer. `earlier` holds the entries before it in the file. */
function statementOn(question, answers, earlier, time) {
  const { decision } = answers.draft(question);
  // Rejections at other gates are not followed: one at a gate they are not listed for would block the import.
  const isFollowed = (entry) =>
    gateOf(question).is_last ||
    entry.id === question.id ||
    (entry.decision === "reject" && gateNameIn(entry) === question.gate);
  const lifted = [...answers.liftable(question), ...answers.signed.rejectionsOf(question)];
  return fillTemplate(question.template, {
    decision,
    note: noteOf(question, answers),
    reservation: reservationOf(question, answers),
    signer: answers.name,
    time,
    after: [...(answers.person?.rejections ?? []), ...earlier.filter(isFollowed).map(({ digest }) => digest)],
    lifts: decision === "approve" ? lifted.map(({ digest }) => digest) : [],
  });
}

async function signAnswers(questions, answers, privateKey) {
  const [earlier, added, publicKey] = [answers.signed.toSend, [], answers.key.public_key];
  // One time for all, since times that run with the slots would tell a recipient their order.
  const time = new Date();
  for (const question of questions) {
    const { decision, note, reservation } = answers.draft(question);
    const { statement, annex } = await statementOn(question, answers, [...earlier, ...added], time);
    const { namespace } = gateOf(question);
    const signature = await sshSignature(privateKey, publicKey, namespace, statement);
    const [{ id, round }, digest] = [question, await sha256(statement)];
    added.push({ id, round, decision, note, reservation, digest, statement, annex, signature, publicKey });
  }
  answers.markSigned(added);
}

function answerFile(answers, publicKey, entries) {
  return {
    schema: ANSWERS_FORMAT,
    public_key: publicKey,
    statements: entries.map(fileEntry),
    carried: answers.signed.carried.map(fileEntry),
    notes: answers.noted.map((question) => ({
      question: question.id,
      signer: answers.name,
      note: noteOf(question, answers),
    })),
  };
}

/** The file to send. It repeats what earlier files held, so it does not matter whether those arrived. */
function signedFile(answers) {
  const { toSend } = answers.signed;
  return answerFile(answers, toSend.length > 0 ? answers.key.public_key : null, toSend);
}

/** The file of unsigned answers, for `sgh-build sign --from`. */
async function unsignedFile(answers) {
  const statements = await Promise.all(
    answers.unsigned.map((question) => statementOn(question, answers, [], new Date())),
  );
  return answerFile(answers, null, statements);
}
