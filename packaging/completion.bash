# Completion for slicewatch, slicewatch-agent and slicewatch-registry. Commands and flags are parsed from --help.
# shellcheck shell=bash

_slicewatch() {
  local current_word=$2 previous_word=$3 word help commands candidates command_path=()
  local list_commands='s/^  \([a-z][a-z-]*\)  .*/\1/p'
  help=$("$1" --help 2>/dev/null)
  commands=$(sed -n "$list_commands" <<<"$help")
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    if [[ -n $word && $word != help && $'\n'$commands$'\n' == *$'\n'"$word"$'\n'* ]]; then
      command_path+=("$word")
      help=$("$1" "${command_path[@]}" --help 2>/dev/null)
      commands=$(sed -n "$list_commands" <<<"$help")
    fi
  done

  COMPREPLY=()
  if [[ $previous_word == -* && $help =~ [\ ,]"$previous_word"(,-[a-z])?\ ([A-Z]+) ]]; then
    case ${BASH_REMATCH[2]} in
      FILE | DIR) compopt -o default 2>/dev/null ;;
      ROLE) candidates="agent reader user admin" ;;
      PRIORITY) candidates="low medium high" ;;
      BOOL) candidates="true false" ;;
    esac
  elif [[ $current_word == -* || -z $commands ]]; then
    candidates=$(sed -n 's/^  \(-[a-z],\)\?\(--[a-z-]*\).*/\2/p' <<<"$help")
  else
    candidates=$commands
  fi
  mapfile -t COMPREPLY < <(compgen -W "${candidates:-}" -- "$current_word")
}

complete -F _slicewatch slicewatch slicewatch-agent slicewatch-registry
