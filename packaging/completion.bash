# Completion for tutti(1) in bash. It asks the command, so it knows every flag and choice.

# The choices of a flag, which --help lists in the lines under it.
_tutti_choices() {
    if [[ $3 == --machine ]]; then
        "$1" list machines | cut -d' ' -f1
    else
        "$1" "$2" --help | sed -n "/^  ${3//[^a-z-]/} /,/^  --/s/^ \{8,\}//p"
    fi
}

_tutti() {
    local tutti=$1 word=$2 before=$3 command=${COMP_WORDS[1]} listed='' choices=''
    [[ $before != = ]] || before=${COMP_WORDS[COMP_CWORD - 2]}
    if ((COMP_CWORD == 1)); then
        choices=$("$tutti" --help | sed -n 's/^  \([a-z]*\) .*/\1/p')
    elif [[ $word == -* ]]; then
        choices=$("$tutti" "$command" --help | grep -oE '(^  |\[)--[a-z-]+' | tr -d '[')
    elif [[ $command == list ]]; then
        choices='algos machines parameters'
    elif [[ $before == --* ]]; then
        listed=${word%"${word##*,}"}
        choices=$(_tutti_choices "$tutti" "$command" "$before")
    fi 2>/dev/null
    mapfile -t COMPREPLY < <(compgen -P "$listed" -W "$choices" -- "${word#"$listed"}")
}

complete -o default -F _tutti tutti
