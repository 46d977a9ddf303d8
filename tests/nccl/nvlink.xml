<system version="1">
  <!-- Two GPUs joined by NVLink share one NIC. The second sends through the first's proxy (PXN),
       so a remote rank receives from both on one connection, in groups. -->
  <cpu numaid="0" affinity="ffffffff" arch="x86_64" vendor="AuthenticAMD" familyid="175" modelid="1">
    <pci busid="0000:d0:00.0" class="0x060400" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:e0:00.0" class="0x030200" link_speed="32.0 GT/s PCIe" link_width="16">
        <gpu dev="0" sm="80" gdr="1">
          <nvlink target="0000:e1:00.0" count="12" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:e1:00.0" class="0x030200" link_speed="32.0 GT/s PCIe" link_width="16">
        <gpu dev="1" sm="80" gdr="1">
          <nvlink target="0000:e0:00.0" count="12" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:c0:00.0" class="0x020700" link_speed="32.0 GT/s PCIe" link_width="16"/>
    </pci>
  </cpu>
</system>
