# shellcheck shell=bash
_gloam() {
  local word
  COMPREPLY=()
  while IFS= read -r word; do
    COMPREPLY+=("${word// /\\ }")
  done < <("${1/#\~/$HOME}" --complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _gloam gloam
