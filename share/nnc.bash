# shellcheck shell=bash
# Bash completion for nnc. The words come from its --help, so they are those of the installed nnc.

# The first words of the entries under a heading.
_nnc_terms() {
    "$1" --help | sed -n "/^$2:/,/^\$/s/^  \([a-z0-9]\{1,\}\).*/\1/p"
}

_nnc() {
    local nnc=$1 word=$2 option=$3 command='' words='' each commands

    # Bash splits --option=value into three words.
    [[ $word == = ]] && word=
    [[ $option == = ]] && option=${COMP_WORDS[COMP_CWORD - 2]}
    commands=$(_nnc_terms "$nnc" Commands)
    for each in $commands; do
        [[ $COMP_CWORD -gt 1 && ${COMP_WORDS[1]} == "$each" ]] && command=$each
    done

    if [[ $option == --target ]]; then
        words=$("$nnc" --help | sed -n '/^Targets:/{n;p;}')
    elif [[ $option == --accel ]]; then
        words=$("$nnc" --help | sed -n '/^Accelerators/,/^$/{/^  [^ ]/p;}')
    elif [[ $option == --emit ]]; then
        words=$(_nnc_terms "$nnc" 'Kinds of output')
    elif [[ $word == -* ]]; then
        words=$("$nnc" ${command:+"$command"} --help |
            sed -n 's/^  \(-[^ ]*\( -[^ ]*\)\{0,1\}\).*/\1/p' | sed 's/=.*/=/; s/,//')
    elif [[ $COMP_CWORD == 1 ]]; then
        compopt -o filenames 2>/dev/null
        mapfile -t COMPREPLY < <(compgen -f -W "$commands" -- "$word")
        return
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
    [[ ${COMPREPLY[0]-} != *= ]] || compopt -o nospace 2>/dev/null
}

complete -o default -F _nnc nnc
