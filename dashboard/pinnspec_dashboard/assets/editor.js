// A text area over a copy of its text. The copy has the line numbers, the colours and the marks of errors,
// and wraps as the text area does, so the two stay aligned.

const DEBOUNCE_MS = 600
const BACKUP_KEY = "pinnspec-draft"
const LINE_PATTERN = /^(\s*(?:- )?)([^\s#:[{][^#:]*:(?=\s|$))?(.*?)((?:^|\s)#.*)?$/

function createSpan(kind, text) {
  const element = document.createElement("span")
  element.className = kind
  element.textContent = text ?? ""
  return element
}

function paintBackdrop(backdrop, text, marks) {
  const rows = text.split("\n").map((line, index) => {
    const row = document.createElement("div")
    row.className = `line ${marks[index + 1] ?? ""}`
    const parts = line.length < 2000 && LINE_PATTERN.exec(line)
    if (!parts) row.append(line)
    else if (line.trimStart().startsWith("#")) row.append(createSpan("comment", line))
    else row.append(parts[1], createSpan("key", parts[2]), parts[3], createSpan("comment", parts[4]))
    return row
  })
  const fragment = document.createDocumentFragment()
  for (const row of rows) fragment.append(row)
  backdrop.replaceChildren(fragment)
}

function keepIndent(event) {
  const area = event.target
  if (event.key !== "Enter" || event.isComposing) return
  event.preventDefault()
  const line = area.value.slice(0, area.selectionStart).split("\n").pop()
  const indent = /^ */.exec(line)[0] + (line.endsWith(":") ? "  " : "")
  document.execCommand("insertText", false, `\n${indent}`) // Unlike setting the value, this can be undone.
}

// Returns the range of `base` that differs from `text`.
function findChangedRange(base, text) {
  const maxLength = Math.min(base.length, text.length)
  let prefixLength = 0
  while (prefixLength < maxLength && base[prefixLength] === text[prefixLength]) prefixLength++
  let suffixLength = 0
  while (prefixLength + suffixLength < maxLength && base.at(-1 - suffixLength) === text.at(-1 - suffixLength)) {
    suffixLength++
  }
  return [prefixLength, base.length - suffixLength]
}

// Applies the server's edits of `base` to the text area, preserving the caret and what was typed meanwhile.
// Where both changed the same characters, the typing wins.
function mergeEdits(area, { base, edits }) {
  const [typedStart, typedEnd] = findChangedRange(base, area.value)
  const typedLengthChange = area.value.length - base.length
  let selection = [area.selectionStart, area.selectionEnd]
  for (const [start, end, replacement] of edits.toReversed()) {
    const appendsLine = start === end && replacement.startsWith("\n")
    const isBeforeTyping = end < typedStart || (end === typedStart && !appendsLine)
    if (!isBeforeTyping && start < typedEnd) continue
    const offset = isBeforeTyping ? 0 : typedLengthChange
    area.setRangeText(replacement, start + offset, end + offset)
    const lengthChange = replacement.length - (end - start)
    const isShifted = index => index > end + offset || (index === end + offset && isBeforeTyping)
    selection = selection.map(index => (isShifted(index) ? index + lengthChange : index))
  }
  area.setSelectionRange(...selection)
}

// Returns text that was typed in this tab but may not have reached the server before a reload or a restart.
function readBackup(data) {
  const backup = JSON.parse(sessionStorage.getItem(BACKUP_KEY))
  if (!backup || backup.id !== data.originId) return null
  return backup.revision === data.revision || (data.isUnknownOrigin && data.revision === 0) ? backup.text : null
}

export default function ({ data, parentElement, setStateValue }) {
  const area = parentElement.querySelector("textarea")
  const backdrop = parentElement.querySelector(".backdrop")

  const handleChange = () => {
    paintBackdrop(backdrop, area.value, area.value === data.text ? data.marks : {})
    sessionStorage.setItem(BACKUP_KEY, JSON.stringify({ id: data.id, revision: area.revision, text: area.value }))
  }
  const sendText = () => {
    clearTimeout(area.timer)
    if (area.value === area.sentText) return
    area.sentText = area.value
    setStateValue("typed", { text: area.value, revision: area.revision })
  }
  const scheduleSend = () => {
    clearTimeout(area.timer)
    area.timer = setTimeout(sendText, DEBOUNCE_MS)
  }

  // The server's text lags behind typing, so it is taken only when the server itself has changed it.
  if (area.revision !== data.revision || area.stateId !== data.id) {
    const patch = area.stateId === data.id && data.patches[area.revision]
    if (patch) mergeEdits(area, patch)
    else area.value = (area.stateId === data.id ? null : readBackup(data)) ?? data.text
    area.stateId = data.id
    area.revision = data.revision
    area.sentText = data.text
    scheduleSend()
  }
  area.oninput = () => {
    handleChange()
    scheduleSend()
  }
  area.onblur = sendText
  area.onkeydown = keepIndent
  handleChange()
}
