// Saving the file that goes back, and telling the signer to send it.

/** Says which answers and notes a file holds, to know whether the newest download is up to date. */
function contentsOf(answers) {
  const notes = answers.noted.map((question) => [question.id, noteOf(question, answers)]);
  return JSON.stringify([answers.signed.toSend.at(-1)?.digest, answers.signed.toSend.length, notes]);
}

function savedPath(answers) {
  return [page.project, answers.name.toLowerCase(), "saved"];
}

function fileKind(answers) {
  return answers.signed.toSend.length > 0 ? "signed-answers" : "notes";
}

/** Returns the file's name. */
function saveFile(answers) {
  writeStored(savedPath(answers), contentsOf(answers));
  const batch = page.batch ? ` batch ${page.batch[0]}` : "";
  return download(`${fileKind(answers)} ${page.project} ${answers.name}${batch}`, signedFile(answers));
}

function hasFileToSend(answers) {
  return answers.signed.toSend.length + answers.noted.length > 0;
}

function withdrawSection(answers, done) {
  const gates = [...new Set(answers.signed.toSend.map(gateNameIn))];
  function withdraw(gate) {
    answers.withdraw(gate);
    const saved = hasFileToSend(answers) ? ` Send the new file, ${saveFile(answers)}.` : "";
    done(`Your answers for ${titleOf(gate).toLowerCase()} are left out from now on.${saved}`);
  }
  return (
    gates.length > 0 &&
    collapsible(
      "Some of these questions were not mine to answer",
      html("p", {}, "Leave them out, and a new file is saved. What the author has already recorded stays."),
      html(
        "div",
        { class: "tools" },
        gates.map((gate) => shortcutButton(`Leave out: ${titleOf(gate)}`, null, () => withdraw(gate))),
      ),
    )
  );
}

/** Asks for the file whose name begins with `prefix`. `remark` ends that paragraph. */
function sendCard({ verb, prefix }, remark, ...children) {
  const request = [
    `${verb} the newest file whose name begins with `,
    html("b", {}, prefix),
    " to an e-mail. ",
  ];
  return titledCard("Send one file to the author", html("p", {}, request, remark), children);
}

function sendSection(answers, done) {
  const counts = [
    [answers.signed.toSend.length, "signed answer"],
    [answers.noted.length, "note"],
  ];
  const held = counts.filter(([count]) => count > 0).map(([count, what]) => counted(count, what));
  const isSaved = readStored(savedPath(answers), null) === contentsOf(answers);
  const save = () => done(`The file ${saveFile(answers)} is in your Downloads.`);
  return sendCard(
    { verb: isSaved ? "Attach" : "Save the file. Then attach", prefix: fileKind(answers) },
    [
      `It holds ${held.join(" and ")}, and no image or secret.`,
      page.batch && " Each batch has a file of its own, so send one for each.",
    ],
    shortcutButton(isSaved ? "Save the file again" : "Save the file", null, save, {
      class: !isSaved && "primary",
    }),
    withdrawSection(answers, done),
  );
}
