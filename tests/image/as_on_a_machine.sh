# shellcheck shell=bash disable=SC2016,SC2046
# Run as root on Debian, with acl, attr, sudo, ping and setcap. It must print the same in a sandbox as in a chroot.
exec 2>&1
export LC_ALL=C
as() { su "$1" -c "$2"; }
try() { "$@" >/dev/null 2>&1 && echo "$1 works" || echo "$1 fails"; }

echo '# Users and groups'
groupadd -g 2000 staffers
useradd -m -u 1500 -G staffers -s /bin/bash alice
useradd -m -u 65000 bob
as alice 'id; echo $HOME; touch ~/own; stat -c "%U %G %a" ~/own'
runuser -u nobody -- id
setpriv --reuid 42 --regid 43 --groups 44,45 id

echo '# Modes and owners'
echo x >/s && chmod 600 /s
as bob 'id -u; cat /s; chown bob /s; rm -f /s'
chown bob:staffers /s && stat -c '%U %G' /s
chown bob /missing
as bob 'cat /s; chgrp root /s'
stat -c '%n %U %G %a' /etc/shadow /var/mail /usr/bin/chage /usr/bin/passwd /tmp /root /var/cache/apt/archives/partial
as alice 'touch /etc/x /usr/x; ls /root; head -1 /etc/shadow'

echo '# Sticky and setgid folders'
as alice 'touch /tmp/hers' && as bob 'rm -f /tmp/hers'
install -d -g staffers -m 2775 /srv/team
as alice 'mkdir /srv/team/d; stat -c "%U %G %a" /srv/team/d'
as bob 'touch /srv/team/f'

echo '# Setuid programs'
install -m 4755 /usr/bin/id /usr/local/bin/as-root
install -m 6755 -o bob -g staffers /usr/bin/id /tmp/as-bob
as alice '/usr/local/bin/as-root -u; /tmp/as-bob -un; /tmp/as-bob -gn; chage -l alice | wc -l'
chown alice /usr/local/bin/as-root && stat -c %a /usr/local/bin/as-root
echo 'alice ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/alice && echo 'Defaults !fqdn' >/etc/sudoers.d/host
as alice 'sudo -n id -u; sudo -n -u bob cat /s' 2>&1 | grep -v 'resolve host'
as bob 'sudo -n id -u' 2>&1 | grep -v 'resolve host'

echo '# ACLs and attributes'
install -m 600 /etc/hostname /srv/secret && echo told >/srv/secret
setfacl -m g:staffers:r,u:bob:- /srv/secret && getfacl -cp /srv/secret
as alice 'cat /srv/secret' && as bob 'cat /srv/secret'
mkdir /srv/shared && setfacl -d -m u:bob:rw /srv/shared && touch /srv/shared/f
as bob 'echo wrote >/srv/shared/f; cat /srv/shared/f'
setfattr -n user.colour -v green /srv/secret && getfattr --absolute-names -d /srv/secret

echo '# File capabilities'
cp /usr/bin/cat /usr/local/bin/reader && setcap cap_dac_override+ep /usr/local/bin/reader
getcap /usr/local/bin/reader
as alice '/usr/local/bin/reader /s'

echo '# Processes'
setpriv --reuid bob --regid bob --clear-groups sh -c 'echo >/tmp/started; exec sleep 99' &
until [ -e /tmp/started ]; do :; done
try as alice "kill $!"
try as alice "cat /proc/$!/environ"
try kill $!
wait

echo '# chroot'
mkdir /jail && cp --parents $(ldd /usr/bin/ls | grep -o '/[^ ]*') /jail && cp /usr/bin/ls /jail
chroot --userspec=alice /jail /ls -d /ls /etc
as alice '/usr/sbin/chroot /jail /ls'

echo '# The network'
try perl -MIO::Socket::INET -e 'IO::Socket::INET->new(Listen => 1, LocalPort => 80) or exit 1'
try ping -c 1 127.0.0.1

echo '# One file system'
mkdir -p /workspace && mkdir /tmp/d && echo moved >/tmp/d/f
perl -e 'rename "/tmp/d", "/opt/d" or die $!; link "/opt/d/f", "/root/f" or die $!; rename "/root/f", "/workspace/f" or die $!'
stat -c %h /workspace/f
stat -c %d / /tmp /root /workspace /home/alice /run /var/tmp | uniq | wc -l
gzip /etc/issue && ls /etc/issue.gz
