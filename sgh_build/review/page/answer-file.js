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

function digestsOf(entries) {
  return entries.map(({ digest }) => digest);
}

/** Resolves to the entry for one answer, not yet signed. Its statement follows the digests in `after`. */
async function entryOn(question, answers, after, time) {
  const { decision, note, reservation } = answers.draft(question);
  const lifted = [...answers.liftable(question), ...answers.signed.rejectionsOf(question)];
  const { statement, annex } = await fillTemplate(question.template, {
    decision,
    note: noteOf(question, answers),
    reservation: reservationOf(question, answers),
    signer: answers.name,
    time,
    after,
    lifts: decision === "approve" ? digestsOf(lifted) : [],
  });
  const { id, round, gate } = question;
  return { id, round, gate, decision, note, reservation, digest: await sha256(statement), statement, annex };
}

/** Rejections at other gates are not followed: one at a gate they are not listed for would block the import. */
function rejectionsToFollow(gate, answers, entries) {
  const here = entries.filter((entry) => entry.decision === "reject" && gateNameIn(entry) === gate.name);
  return [...(answers.person?.rejections ?? []), ...digestsOf(here)];
}

/** The answers about images get one signature for each gate. An answer about the package has its own. */
async function signAnswers(questions, answers, privateKey) {
  await loadDetails(questions.map(({ standing }) => standing.slot));
  const [earlier, sittings, publicKey] = [answers.signed.toSend, [], answers.key.public_key];
  const earlierById = Map.groupBy(earlier, ({ id }) => id);
  const before = (question) => digestsOf(earlierById.get(question.id) ?? []);
  // One time for all, since times that run with the slots would tell a recipient their order.
  const time = new Date();
  let added = [];
  for (const [gate, own] of Map.groupBy(questions, gateOf)) {
    const sign = (text) => sshSignature(privateKey, publicKey, gate.namespace, text);
    if (gate.signed_for === "image") {
      const entries = await Promise.all(
        own.map((question) => entryOn(question, answers, before(question), time)),
      );
      const sitting = sittingOn(entries, rejectionsToFollow(gate, answers, [...earlier, ...entries]));
      const digest = await sha256(sitting);
      sittings.push({ digest, sitting, signature: await sign(sitting) });
      added = added.concat(entries.map((entry) => ({ ...entry, sitting: digest, publicKey })));
    } else {
      const followed = gate.is_last ? digestsOf([...earlier, ...added]) : before(own[0]);
      const entry = await entryOn(
        own[0],
        answers,
        [...rejectionsToFollow(gate, answers, earlier), ...followed],
        time,
      );
      added.push({ ...entry, signature: await sign(entry.statement), publicKey });
    }
  }
  answers.markSigned(added, sittings);
}

function answerFile(answers, publicKey, entries) {
  return {
    schema: ANSWERS_FORMAT,
    public_key: publicKey,
    statements: entries.map(fileEntry),
    carried: answers.signed.carried.map(fileEntry),
    sittings: answers.signed.sittingsFor(entries),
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
  const { unsigned } = answers;
  await loadDetails(unsigned.map(({ standing }) => standing.slot));
  const statements = await Promise.all(
    unsigned.map((question) => entryOn(question, answers, [], new Date())),
  );
  return answerFile(answers, null, statements);
}
