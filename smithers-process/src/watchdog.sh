# Smithers watchdog: ends a process group when it is told to, or its standard input closes.
trap '' HUP INT TERM
mark=$1 term_grace=$2 kill_wait=$3 group=

# Standard output is the engine's lock, which must be held but never written to.
exec 9>&1 >/dev/null

while read -r order argument; do
    case $order in
    group) group=$argument ;;
    spare-daemons) mark= ;;
    end) break ;;
    esac
done

group_lives() {
    [ "$group" ] && kill -0 "-$group" || return
    # A zombie still answers, and in a container nothing may ever reap it.
    [ ! -e /proc/self/stat ] || grep -qsE "^[0-9]+ \(.*\) [^Z] [0-9]+ $group " /proc/[0-9]*/stat
}

# Descendants that left the group are known by the variable that they inherited.
find_strays() {
    strays=
    [ "$mark" ] || return
    if [ ! -e /proc/self/environ ]; then
        # The brackets keep the search from finding its own command line.
        strays=$(ps axeww -o pid= -o pgid= -o command= |
            awk -v group="$group" "/ ${mark}[=]1/ && \$2 != group { print \$1 }")
        return
    fi
    for file in $(grep -lsF "$mark" /proc/[0-9]*/environ); do
        folder=${file%/*}
        read -r stat <"$folder/stat" || continue
        set -- ${stat##*) }
        [ "$3" = "$group" ] || strays="$strays ${folder##*/}"
    done
}

exit_if_gone() {
    find_strays
    if [ -z "$strays" ] && ! group_lives; then
        [ -z "$timer" ] || { kill -KILL "$timer"; wait; }
        exit 0
    fi
}

# Waits for up to $1 seconds, sending the signal $2 all the while.
watch() {
    sleep "$1" 9>&- &
    timer=$! pause=0.005
    while kill -0 "$timer"; do
        kill "-$2" ${group:+-$group} $strays
        sleep "$pause"
        pause=0.05
        exit_if_gone
    done
}

exit_if_gone
kill -TERM ${group:+-$group} $strays
kill -CONT ${group:+-$group} $strays
watch "$term_grace" 0
watch "$kill_wait" KILL
exit 1
