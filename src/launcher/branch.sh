# Smithers branch recorder: prints what HEAD names in the git folder $1, whenever that has changed.
# It looks at each line of its standard input, and once more when that closes.
trap '' HUP INT TERM
last=

look() {
    read -r head <"$1/HEAD" || return
    # A reftable repository keeps its real HEAD where only git can read it.
    if [ "$head" = "ref: refs/heads/.invalid" ]; then
        head="ref: $(git --git-dir="$1" symbolic-ref -q HEAD)" || head=
    fi
    case $head in
        "ref: "*) head=${head#"ref: "} ;;
        *) head=detached ;;
    esac
    [ "$head" = "$last" ] || printf '%s\n' "$head"
    last=$head
}

look "$1"
while read -r _; do
    look "$1"
done
look "$1"
