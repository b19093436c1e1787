# Evaluates a deck in a child interpreter, and asks tcl.py about whatever Tcl does not know.
#
# Arguments: the descriptors of two pipes, and 1 if the deck is trusted.
# A message is one line of fields in hexadecimal: its kind, a file, a line, then words.
# The reply is one such field. Python stops a deck by not replying, which `catch` cannot see.

package require Tcl 8.6-
lassign $argv request_pipe reply_pipe trusted

# Each character is one byte, so names and paths reach the file system unchanged in any locale.
set tcl_library [encoding convertto [encoding system] $tcl_library]
set auto_path [lmap path $auto_path {encoding convertto [encoding system] $path}]
encoding system iso8859-1
foreach channel {stdout stderr} {
    fconfigure $channel -encoding iso8859-1
}

set requests [open /dev/fd/$request_pipe WRONLY]
set replies [open /dev/fd/$reply_pipe RDONLY]
set sourced {}
set source_paths {}

proc post {args} {
    puts $::requests [join [lmap field $args {
        if {[regexp {[^\u0000-\u00ff]} $field]} {
            set field [encoding convertto utf-8 $field]
        }
        binary encode hex $field
    }] ,]
    flush $::requests
}

proc send {args} {
    post {*}$args
    if {[gets $::replies reply] < 0} {
        interp cancel -unwind deck
        error "Jostle has gone."
    }
    binary decode hex $reply
}

proc ask {kind args} {
    foreach channel [deck eval {::tcl::chan::names}] {
        catch {deck eval [list ::tcl::chan::flush $channel]}
    }
    send $kind {*}[place] {*}$args
}

# The file and line of the deck's innermost command.
proc place {} {
    for {set level [deck eval {::tcl::info::frame}]} {$level > 0} {incr level -1} {
        set frame [deck eval [list ::tcl::info::frame $level]]
        if {[dict exists $frame file] && [dict exists $::sourced [dict get $frame file]]} {
            return [list [dict get $::sourced [dict get $frame file]] [dict get $frame line]]
        }
    }
    list $::deck_name 0
}

proc deck_unknown {name args} {
    if {$::trusted && [deck eval [list auto_load $name]]} {
        return [deck eval [list $name {*}$args]]
    }
    if {!$::trusted && [auto_load $name]} {
        ask permit "load Tcl's library for $name"
    }
    set reply [ask command $name {*}$args]
    if {[string tolower $name] in {run minimize}} {
        # The reply calls the deck's callback, if it has one.
        deck eval [list uplevel #0 $reply]
        return
    }
    return $reply
}

proc deck_source {args} {
    set name [lindex $args end]
    if {[file isfile $name] && [file readable $name]} {
        tailcall source_from_python $name
    }
    ask consult
    deck invokehidden source {*}$args
}

# Python reads the file, and replies with its text and a control-Z, at which `source` stops.
# Each file gets its own descriptor of the reply pipe, by which `place` identifies it.
# An error's code gains the innermost file and line, for when nothing catches it.
proc source_from_python {name} {
    if {![dict exists $::source_paths $name]} {
        set channel [open /dev/fd/$::reply_pipe RDONLY]
        dict set ::source_paths $name /dev/fd/[scan $channel file%d]
    }
    set path [dict get $::source_paths $name]
    dict set ::sourced [file normalize $path] $name
    post source {*}[place] $name
    if {[catch {deck invokehidden source -encoding iso8859-1 $path} result options] == 1} {
        set lines [regexp -all -inline {\n +\(file "[^\n]*" line (\d+)\)} $::errorInfo]
        if {[lindex $::errorCode 0] ne "PLACE" && [llength $lines]} {
            dict set options -errorcode [list PLACE $name [lindex $lines end]]
        }
    }
    return -options $options $result
}

proc deck_cd {args} {
    cd {*}$args
    ask command cd [pwd]
}

proc deck_open {name {access r} args} {
    if {[string match |* $name]} {
        ask permit "open a pipe"
    } elseif {$access in {r rb RDONLY}} {
        ask consult
    } elseif {![ask permit "write a file"]} {
        return [deck invokehidden open /dev/null w+]
    }
    deck invokehidden open $name $access {*}$args
}

proc deck_file {action args} {
    set queries {
        dirname executable exists extension isdirectory isfile join nativename normalize owned
        pathtype readable readlink rootname separator size split tail type writable
    }
    set query [tcl::prefix match -error {} $queries $action]
    if {$query eq "" && $action in {atime mtime} && [llength $args] == 1} {
        set query $action
    }
    if {$query eq ""} {
        return [deck_act file "use file $action" $action {*}$args]
    }
    if {$query ni {dirname extension join nativename pathtype rootname separator split tail}} {
        ask consult
    }
    file $query {*}$args
}

proc deck_glob {args} {
    ask consult
    deck invokehidden glob {*}$args
}

# Python may know the outcome already. If not, it is told.
proc deck_act {command action args} {
    set outcome [ask act $action]
    if {$outcome eq ""} {
        set code [catch {deck invokehidden $command {*}$args} result options]
        set error_code [expr {$code ? [dict get $options -errorcode] : "NONE"}]
        set outcome [ask done [list $code $result $error_code]]
    }
    lassign $outcome code result error_code
    return -code $code -errorcode $error_code $result
}

proc deck_guarded {command action args} {
    ask permit $action
    deck invokehidden $command {*}$args
}

proc replace {command args} {
    if {$command ni [deck hidden]} {
        deck hide $command
    }
    deck alias $command {*}$args
}

# A safe interpreter has no way out but the commands that it is given here.
if {$trusted} {
    interp create deck
} else {
    interp create -safe deck
    foreach command {encoding fconfigure pwd} {
        if {$command in [deck hidden]} {
            deck expose $command
        }
    }
    foreach channel {stdout stderr} {
        interp share {} $channel deck
    }
    foreach name {env tcl_platform} {
        deck eval [list array set $name [array get $name]]
    }
    replace interp deck_guarded interp "use interp"
    deck alias find_package deck_guarded package "load a package"
    deck eval {package unknown find_package}
}
foreach command {cd file glob open source} {
    replace $command deck_$command
}
replace exec deck_act exec "run a program with exec"
replace socket deck_guarded socket "open a socket"
replace load deck_guarded load "load a library"
replace exit ask command exit
deck alias unknown deck_unknown
deck eval {set argv {}; set argc 0}

set deck_name [send ready {} 0]
if {[catch {source_from_python $deck_name} message]} {
    set where [expr {[lindex $errorCode 0] eq "PLACE" ? [lrange $errorCode 1 2] : [place]}]
    send error {*}$where $message
}
ask end
